"""What is asked: priors, noise and problems."""
