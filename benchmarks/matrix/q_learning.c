/* Plain Q-learning on a sparse MDP: the floor that `learn` is held to. */
#include <stdint.h>

static uint64_t state = 1;

static double uniform(void) {
    uint64_t bits = state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return ((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

static int64_t best(const double *row, int64_t actions) {
    int64_t found = 0;
    for (int64_t action = 1; action < actions; action++)
        if (row[action] > row[found]) found = action;
    return found;
}

void learn(int64_t steps, int64_t states, int64_t actions, double gamma, double restart,
           const int64_t *offsets, const int32_t *successors, const double *chances,
           const double *rewards, double *q, double *visits) {
    int64_t here = 0;
    while (steps--) {
        int64_t action = uniform() < 0.5 ? (int64_t)(uniform() * actions)
                                         : best(q + here * actions, actions);
        int64_t pair = here * actions + action, outcome = offsets[pair];
        for (double left = uniform(); outcome + 1 < offsets[pair + 1]; outcome++)
            if ((left -= chances[outcome]) < 0) break;
        const double *next = q + successors[outcome] * actions;
        double error = rewards[pair] + gamma * next[best(next, actions)] - q[pair];
        q[pair] += error / (1 + (1 - gamma) * visits[pair]++);
        here = uniform() < restart ? (int64_t)(uniform() * states) : successors[outcome];
    }
}
