// Dates in the Gregorian calendar.

bool isLeapYear(int year) {
    return (year % 4 == 0 && year % 100 != 0) || year % 400 == 0;
}

int daysInYears(int first, int last) {
    int days = 0;
    for (int year = first; year <= last; year++) {
        if (isLeapYear(year))
            days += 366;
        else
            days += 365;
    }
    return days;
}

// Rounds towards zero.
int wholeWeeks(int days) {
    return days / 7;
}
