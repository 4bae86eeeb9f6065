"""Inference methods. They know nothing of where they run or how results are stored."""
