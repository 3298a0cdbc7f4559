// The faults of this family, which every mode reports. They are mirrored in runtime/faults.rs.

const uint FAULT_ACTION = 32u, FAULT_FULL = 33u, FAULT_EMPTY = 34u;

bool check_action(int action, uint choices) {
    if (uint(action) >= choices) raise_fault(FAULT_ACTION, 0u, uint(action), choices);
    return uint(action) < choices;
}
