"""From a validated pipeline to a plan with every schema bound."""
