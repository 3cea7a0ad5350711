"""Keeping members' preferences away from the corners of the simplex."""

from mojax.population import Operator, Population
from mojax.settings import setting


class Inset(Operator):
    """The `Operator` that draws all preferences towards the centre, once, at the start."""

    preference_margin: float = setting(
        0.1, "how far members' preferences are drawn in from the corners", "[0, 1]"
    )

    def init(self, population: Population) -> tuple[None, Population]:
        aims = population.members.preference
        aims = (1 - self.preference_margin) * aims + self.preference_margin / aims.shape[-1]
        members = population.members.replace(preference=aims, weights=aims)
        return None, population.replace(members=members)
