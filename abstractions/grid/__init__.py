"""MiniGrid and BabyAI: the world as arrays, its rules, and its problems."""
