"""From a log to a dynamic model: evolve a state-space network, and train each candidate."""
