"""Mergeable moments, estimators and diagnostics."""
