"""From one file or array to the pixels that a viewer shows."""
