"""Pictures of plans, potentials, runs and episodes, and the HTML that shows them in a notebook."""
