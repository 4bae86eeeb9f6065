"""The real UM-Bridge server, on a loopback port that it prints."""

import socket
import time

import numpy as np
import umbridge
from aiohttp import web

TIMES = np.array([1.0, 2, 4])


class Curve(umbridge.Model):
    """What solver.c computes, with a and b as two inputs, and its values in two outputs."""

    def get_input_sizes(self, config):
        return [1, 1]

    def get_output_sizes(self, config):
        return [1, 2]

    def __call__(self, parameters, config):
        [a], [b] = parameters
        fault = config.get("fault") if a > 1.3 else None
        if fault == "raise":
            raise ValueError(a)
        time.sleep(0.5 * (fault == "slow"))
        values = a / (1 + b * TIMES) * (np.nan if fault == "nan" else 1)
        return [values[:1].tolist(), values[1:].tolist()]

    def block(self, row, column, parameters):
        [a], [b] = parameters
        jacobian = np.stack([1 / (1 + b * TIMES), -a * TIMES / (1 + b * TIMES) ** 2], axis=1)
        return np.split(jacobian, [1])[row][:, [column]]

    def gradient(self, row, column, parameters, sens, config):
        return (sens @ self.block(row, column, parameters)).tolist()

    def apply_jacobian(self, row, column, parameters, vec, config):
        return (self.block(row, column, parameters) @ vec).tolist()

    def supports_evaluate(self):
        return True

    supports_gradient = supports_apply_jacobian = supports_evaluate


class Step(umbridge.Model):
    def get_input_sizes(self, config):
        return [1, 1]

    def get_output_sizes(self, config):
        return [1]

    def __call__(self, parameters, config):
        [level], [speed] = parameters
        return [[level + speed * (config["t1"] - config["t0"])]]

    def supports_evaluate(self):
        return True


if __name__ == "__main__":
    listener, run_app = socket.create_server(("127.0.0.1", 0)), web.run_app
    web.run_app = lambda app, port: run_app(app, sock=listener, print=None)
    print(listener.getsockname()[1], flush=True)
    umbridge.serve_models([Curve("curve"), Step("step")], max_workers=4)
