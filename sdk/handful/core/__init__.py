"""What every other folder may use: errors, settings, files, threads and wording."""
