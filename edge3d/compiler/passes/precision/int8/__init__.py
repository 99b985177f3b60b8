"""--int8: which layers can take it, their ranges and weights, and the nodes that run them."""
