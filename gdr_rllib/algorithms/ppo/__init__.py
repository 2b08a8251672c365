"""GDR-PPO: clipped policy gradients on advantages less the value that a wrong belief would cost."""
