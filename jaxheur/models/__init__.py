"""From measured data to a model: scaling, validation and the choice of structure."""
