"""The wire layouts of detectors whose packages are not installed: field names and types only."""

from decision_node.messages.definitions import definition_of
from decision_node.messages.layout import build_layout, full_name

HEADER = "std_msgs/Header header"


def make_layout(type_name, types):
    """``types`` maps a name to its fields, joined by commas. Other types are the bundled ones."""
    texts = {full_name(name): fields.replace(",", "\n") for name, fields in types.items()}

    def text_of(name):
        return texts[name] if name in texts else definition_of(name).partition("\n==")[0]

    return build_layout(type_name, text_of)


GALACTIC = {
    "vision_msgs/Pose2D": "float64 x, float64 y, float64 theta",
}
FOXY = {
    **GALACTIC,
    "vision_msgs/ObjectHypothesis": "string id, float64 score",
    "vision_msgs/ObjectHypothesisWithPose": (
        "string id, float64 score, geometry_msgs/PoseWithCovariance pose"
    ),
    "vision_msgs/Detection2D": (
        f"{HEADER}, ObjectHypothesisWithPose[] results, BoundingBox2D bbox,"
        "sensor_msgs/Image source_img, bool is_tracking, string tracking_id"
    ),
    "vision_msgs/Classification2D": (
        f"{HEADER}, ObjectHypothesis[] results, sensor_msgs/Image source_img"
    ),
}
NOETIC = {
    **FOXY,
    "std_msgs/Header": "uint32 seq, time stamp, string frame_id",
    "vision_msgs/ObjectHypothesisWithPose": (
        "int64 id, float64 score, geometry_msgs/PoseWithCovariance pose"
    ),
}
YOLO = {
    "yolo_msgs/DetectionArray": f"{HEADER}, Detection[] detections",
    "yolo_msgs/Detection": (
        "int32 class_id, string class_name, float64 score, string id, BoundingBox2D bbox,"
        "BoundingBox3D bbox3d, Mask mask, KeyPoint2DArray keypoints, KeyPoint3DArray keypoints3d"
    ),
    "yolo_msgs/BoundingBox2D": "Pose2D center, Vector2 size",
    "yolo_msgs/BoundingBox3D": (
        "geometry_msgs/Pose center, geometry_msgs/Vector3 size, string frame_id"
    ),
    "yolo_msgs/Pose2D": "Point2D position, float64 theta",
    "yolo_msgs/Point2D": "float64 x, float64 y",
    "yolo_msgs/Vector2": "float64 x, float64 y",
    "yolo_msgs/Mask": "int32 height, int32 width, Point2D[] data",
    "yolo_msgs/KeyPoint2DArray": "KeyPoint2D[] data",
    "yolo_msgs/KeyPoint2D": "int32 id, Point2D point, float64 score",
    "yolo_msgs/KeyPoint3DArray": "KeyPoint3D[] data, string frame_id",
    "yolo_msgs/KeyPoint3D": "int32 id, geometry_msgs/Point point, float64 score",
}
ZED = {
    "zed_msgs/ObjectsStamped": f"{HEADER}, Object[] objects",
    "zed_msgs/Object": (
        "string label, int16 label_id, string sublabel, float32 confidence, float32[3] position,"
        "float32[6] position_covariance, float32[3] velocity, bool tracking_available,"
        "int8 tracking_state, int8 action_state, BoundingBox2Di bounding_box_2d,"
        "BoundingBox3D bounding_box_3d, float32[3] dimensions_3d, bool skeleton_available,"
        "int8 body_format, BoundingBox2Df head_bounding_box_2d, BoundingBox3D head_bounding_box_3d,"
        "float32[3] head_position, Skeleton2D skeleton_2d, Skeleton3D skeleton_3d"
    ),
    "zed_msgs/BoundingBox2Di": "Keypoint2Di[4] corners",
    "zed_msgs/BoundingBox2Df": "Keypoint2Df[4] corners",
    "zed_msgs/BoundingBox3D": "Keypoint3D[8] corners",
    "zed_msgs/Skeleton2D": "Keypoint2Df[70] keypoints",
    "zed_msgs/Skeleton3D": "Keypoint3D[70] keypoints",
    "zed_msgs/Keypoint2Di": "uint32[2] kp",
    "zed_msgs/Keypoint2Df": "float32[2] kp",
    "zed_msgs/Keypoint3D": "float32[3] kp",
}
DARKNET = {
    "darknet_ros_msgs/BoundingBoxes": (
        f"{HEADER}, std_msgs/Header image_header, BoundingBox[] bounding_boxes"
    ),
    "darknet_ros_msgs/BoundingBox": (
        "float64 probability, int64 xmin, int64 ymin, int64 xmax, int64 ymax, int16 id,"
        "string class_id"
    ),
    "darknet_ros_msgs/ObjectCount": f"{HEADER}, int8 count",
}
AUTOWARE = {
    "autoware_perception_msgs/DetectedObjects": f"{HEADER}, DetectedObject[] objects",
    "autoware_perception_msgs/DetectedObject": (
        "float32 existence_probability, ObjectClassification[] classification,"
        "DetectedObjectKinematics kinematics, Shape shape"
    ),
    "autoware_perception_msgs/ObjectClassification": "uint8 label, float32 probability",
    "autoware_perception_msgs/DetectedObjectKinematics": (
        "geometry_msgs/PoseWithCovariance pose_with_covariance, bool has_position_covariance,"
        "uint8 orientation_availability, geometry_msgs/TwistWithCovariance twist_with_covariance,"
        "bool has_twist, bool has_twist_covariance"
    ),
    "autoware_perception_msgs/Shape": (
        "uint8 type, geometry_msgs/Polygon footprint, geometry_msgs/Vector3 dimensions"
    ),
    "geometry_msgs/Polygon": "Point32[] points",
    "geometry_msgs/Point32": "float32 x, float32 y, float32 z",
}
