Vector3 linear
Vector3 angular
