from mojax.methods import make
from mojax.training import train
