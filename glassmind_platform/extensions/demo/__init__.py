"""The demo's agents, which play Gymnasium's FrozenLake through the recorder."""
