"""From the operations that a user's Python code runs to trainer's formulas and layers."""
