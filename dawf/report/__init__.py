"""Plots, tables and pages made from a store alone. Each takes a result, or the path of a store."""

from dawf.report.estimates import estimates
from dawf.report.export import export
from dawf.report.figures import figures, write_pdfs
from dawf.report.filter_plots import error, innovations, ranks, state
from dawf.report.fit_plot import fit
from dawf.report.page import write_html
from dawf.report.sampler_plots import field, ladder, marginal, trace
from dawf.report.study_plots import rates

__all__ = [
    "error",
    "estimates",
    "export",
    "field",
    "figures",
    "fit",
    "innovations",
    "ladder",
    "marginal",
    "ranks",
    "rates",
    "state",
    "trace",
    "write_html",
    "write_pdfs",
]
