# twist_mux with the node's stop as a lock. Merge `locks` into the file that you already have.
#
# A locked twist_mux only goes quiet: it sends no zero, and the base keeps its last command until
# its own timeout. To brake at once, feed the multiplexer's output to the gate.
/**:
  ros__parameters:
    # twist_mux 4.4 and later default to TwistStamped. Keep this equal to the gate's `stamped_in`.
    use_stamped: false

    topics:
      navigation:
        topic: cmd_vel
        timeout: 0.5
        priority: 10
      joystick:
        topic: joy_vel
        timeout: 0.5
        priority: 100

    locks:
      decision_node:
        topic: decision_node/stop
        # Above 0, so that it is also locked at start and when the node goes silent.
        timeout: 0.2
        # A lock masks only the inputs of strictly lower priority. To let the joystick reach the
        # gate and reverse out of a stop, use 100.
        priority: 255
