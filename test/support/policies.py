"""Small policies for tests."""

from decision_node.core.policy import Policy, Reading, Source

FLOAT = "std_msgs/msg/Float64"


def make_source(topic="/score", type=FLOAT, threshold=0.5, **values):
    return Source(Reading(topic, type), threshold, **values)


def make_policy(source=None, **values):
    return Policy({"front": source or make_source()}, **values)
