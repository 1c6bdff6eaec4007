"""What the `scheduling` workflow does: plan, admit claims, choose disruptions, and save pauses."""
