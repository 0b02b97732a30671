import pytest

from decision_node.core.policy import Zone
from decision_node.policy_file import save_policy
from test.support import trips
from test.support.bags import write_bag
from test.support.reviews import asking, open_session


def plan_at(folder, records, policy, time_s, blind=False):
    save_policy(policy, folder / "policy.yaml")
    bag = write_bag(folder / "trip", trips.serialised(records))
    with asking(open_session(bag, policy=folder / "policy.yaml")) as ask:
        clip = ask("clip", recording=0, blind=blind, **{"from": time_s, "to": time_s})
    [plan] = clip["plans"][0]["plans"]
    return plan


def reach(lines):
    return max(line[0] for line in lines)


@pytest.fixture
def records():
    """Somebody appears 1.5 m ahead of the robot's centre at 2 s, when it drives at 1.2 m/s."""
    return trips.plain_trip(trips.Lane(duration_s=2.5))


def test_a_stopping_path_is_drawn_with_objects_in_the_robots_frame(tmp_path, records):
    plan = plan_at(tmp_path, records, trips.POLICY, 2.025)
    [person] = plan["objects"]
    assert person["place"] == pytest.approx((1.47, 0), abs=0.01) and person["counts"]
    assert plan["words"].startswith("moving 1.2 m/s ahead; asked for 1.2 m/s ahead")
    # The body, the way to stop, the margin and the object's radius.
    assert reach(plan["zone"]) == pytest.approx(0.35 + 0.96 + 0.15 + 0.25, abs=0.02)
    assert reach(plan["robot"]) == pytest.approx(0.35, abs=0.01)


def test_a_moving_sensor_is_placed_by_the_transforms_of_its_moment(tmp_path, records):
    moving = [
        ("/tf", records[0][1], log_ns, trips.mount(log_ns))
        for topic, _, log_ns, _ in records
        if topic == "/odom"
    ]
    records = sorted(moving + records[1:], key=lambda record: record[2])
    [person] = plan_at(tmp_path, records, trips.POLICY, 2.025)["objects"]
    assert person["place"] == pytest.approx((1.47, 0), abs=0.01)


def test_a_fixed_zone_is_drawn_in_the_sensors_frame(tmp_path, records):
    plan = plan_at(tmp_path, records, trips.with_zone(Zone(x_m=(0, 3), y_m=(-1, 1))), 1.025)
    [bystander] = plan["objects"]
    assert (bystander["place"][1], bystander["counts"], reach(plan["zone"])) == (1.5, False, 3)
    assert plan["words"] == "moving 1.2 m/s ahead"


def test_objects_are_hidden_like_boxes(tmp_path, records):
    plan = plan_at(tmp_path, records, trips.POLICY, 2.025, blind=True)
    assert plan["zone"] and not plan["objects"]
