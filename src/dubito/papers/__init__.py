"""The theory of Kong and Kim and of Lee and Lee: rates, a constructed network, and studies."""
