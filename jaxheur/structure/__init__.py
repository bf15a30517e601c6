"""The evolution of structures, its Pareto front and its executor, for `identify` and `fit`."""
