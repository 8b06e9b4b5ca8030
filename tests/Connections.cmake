# Verbs connections: their number, their credits, and links that are slow or down.
add_fabric_test(windows.lock_step COMMAND ${run} 32 "${bin}/windows" packets_in_lock_step_carry_all_credits
    a_peer_that_streams_gets_a_spare_window LABELS root)
