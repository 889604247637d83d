"""One module for each kind of env, which ties its code in the other layers together."""
