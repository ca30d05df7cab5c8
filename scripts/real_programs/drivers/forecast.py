"""NeuralForecast's "Quick Start", on the passenger counts that it ships."""

from neuralforecast import NeuralForecast
from neuralforecast.models import NBEATS
from neuralforecast.utils import AirPassengersDF

NeuralForecast(models=[NBEATS(input_size=24, h=12, max_steps=100)], freq="ME").fit(df=AirPassengersDF)
