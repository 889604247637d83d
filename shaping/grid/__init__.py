"""The potential, the bonus and the audit of MiniGrid and BabyAI levels."""
