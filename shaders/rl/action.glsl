// Tests an action that came from a tensor, in every mode.
bool check_action(int action, uint choices) {
    if (uint(action) >= choices) raise_fault(FAULT_ACTION, 0u, uint(action), choices);
    return uint(action) < choices;
}
