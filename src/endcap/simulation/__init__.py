"""Simulated shoppers of the synthetic shop, who drive a `Shop` or the HTTP service."""

from endcap.simulation.behaviour import SimulationSettings
from endcap.simulation.clients import OverHttp
from endcap.simulation.synthetic import SyntheticShop
from endcap.simulation.traffic import Simulation, simulate

__all__ = ["OverHttp", "Simulation", "SimulationSettings", "SyntheticShop", "simulate"]
