"""What the set head and the pile critic share. They read features only through their similarities."""
