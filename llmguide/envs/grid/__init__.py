"""The encoder and the compiled vector env of MiniGrid and BabyAI levels."""
