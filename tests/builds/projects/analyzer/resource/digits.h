static inline char digit(int value) { return "0123456789abcdef"[value]; }
