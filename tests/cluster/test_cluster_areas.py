"""Where the default borders run."""

import numpy as np
import pytest

from enliven._cluster.areas import divided
from enliven._cluster.messages import Area
from enliven.cluster import Cluster

MAP = Area(-1e5, -1e5, 1e5, 1e5)


def populations(areas, beings):
    beings = np.array(beings)
    return [int(((beings > it[:2]) & (beings <= it[2:])).all(axis=1).sum()) for it in areas]


def villages(side):
    """Eleven beings in each, within 25 m of centres that are 160 m apart."""
    own = np.random.default_rng(1).uniform(-25, 25, (11, 2))
    centres = np.array([(x, y) for x in range(side) for y in range(side)]) * 160
    return (centres[:, None] + own).reshape(-1, 2).tolist()


def test_the_border_of_the_village_keeps_clear_of_the_well_and_parts_no_neighbours():
    with Cluster("village", zones=2) as cluster:
        assert cluster.zones == [(-1000, -1000, 1000, 11.5), (-1000, 11.5, 1000, 1000)]
        beings = [cluster.being(it) for it in cluster.beings]

    south, north = ([it["position"] for it in beings if it["zone"] == zone] for zone in (0, 1))
    assert (len(south), len(north)) == (8, 3)
    assert min(np.hypot(*np.subtract(a, b)) for a in south for b in north) > 10


@pytest.mark.parametrize(("side", "zones"), [(4, 4), (15, 2), (31, 3), (45, 7), (190, 64)])
@pytest.mark.slow
def test_borders_run_between_villages_and_zones_stay_balanced(side, zones):
    beings = villages(side)

    areas = divided(MAP, beings, [], zones)

    sizes, mean = populations(areas, beings), len(beings) / zones
    assert (len(sizes), sum(sizes)) == (zones, len(beings))
    assert 0.92 * mean <= min(sizes) <= max(sizes) <= 1.08 * mean
    assert all(55 <= edge % 160 <= 105 for it in areas for edge in it if abs(edge) < 1e5)


def test_a_border_avoids_things_too():
    west, _ = divided(MAP, [(-100, 0), (100, 0)], [(0, 0), (-40, 0)], 2)
    assert west.east in (-70, 50)


@pytest.mark.parametrize("beings", [[], [(1, 1)], [(1, 1)] * 9, [(0, 0, 5), (9, 0, 5)]])
def test_zones_cover_the_map_even_with_too_few_places_to_part(beings):
    areas = divided(MAP, beings, [(3, 3)], 5)

    sizes = [(it.east - it.west) * (it.north - it.south) for it in areas]
    assert len(sizes) == 5
    assert min(sizes) > 0
    assert sum(sizes) == pytest.approx(4e10)


def test_a_stored_cluster_keeps_its_borders(tmp_path):
    halves = [(-1000, -1000, 4, 1000), (4, -1000, 1000, 1000)]
    Cluster("village", zones=halves, data=tmp_path).close()

    with Cluster("village", zones=2, data=tmp_path) as cluster:
        assert cluster.zones == halves
