#include <algorithm>
#include <string>
#include <vector>

struct Reading {
    int time;
    double value;
};

/* The longest stretch in which each value is above the one before. */
int longestRise(const std::vector<int>& values) {
    int best = 0, length = 0;
    for (int i = 0; i < values.size(); i++) {
        if (i > 0 && values[i] > values[i - 1])
            length++;
        else
            length = 1;
        best = std::max(best, length);
    }
    return best;
}

int checksum(const std::string& text) {
    int sum = 0;
    for (int i = 0; i < text.size(); i++)
        sum = (sum * 31 + text[i]) % 1009;
    return sum;
}

double slope(Reading a, Reading b) {
    return (b.value - a.value) / (b.time - a.time);
}
