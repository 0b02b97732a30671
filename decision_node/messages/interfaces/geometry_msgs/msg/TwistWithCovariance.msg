Twist twist
float64[36] covariance
