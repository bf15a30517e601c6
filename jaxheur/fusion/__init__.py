"""From a function's jaxpr to one kernel that evaluates a whole batch."""
