"""MiniGrid's Memory level without its need to turn back, so that it asks for memory alone."""

from minigrid.envs import MemoryEnv


class CueInView(MemoryEnv):
    def __init__(self) -> None:
        super().__init__(size=7, max_steps=50)

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self.agent_pos = (1, height // 2)
