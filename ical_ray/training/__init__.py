"""One training loop for every task, ignorant of Ray and of jobs. It needs torch and torchvision alone."""
