"""Searching for the Pareto front of several objectives."""
