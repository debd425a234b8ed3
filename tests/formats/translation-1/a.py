# sagkit: not translated: an import
# #include <cmath>


# sagkit: verified, confidence 74%: the same on 100 inputs
def twice(n):
    return 2 * n


# sagkit: differs, confidence 0%: the results differ: for next(0), expected 1 but got 2
def next(n):
    return n + 2


# sagkit: does not compile, confidence 0%: SyntaxError: '(' was never closed
# def bad(n):
#     return (n
