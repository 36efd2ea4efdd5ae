#include "json.h"

#include <locale.h>
#include <math.h>

#define DEEPEST 32

static const char *after_space(const char *at) { return at + strspn(at, " \t\r\n"); }

/* Each of these gives the first character after what it names, or NULL if that is not valid. */

static const char *after_digits(const char *at) {
    const size_t digits = strspn(at, "0123456789");
    return digits ? at + digits : NULL;
}

static const char *after_number(const char *at) {
    at += *at == '-';
    at = *at == '0' ? at + 1 : after_digits(at);
    if (at && *at == '.')
        at = after_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = after_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *after_string(const char *at) {
    for (at++; *at != '"'; at++) {
        if ((unsigned char)*at < ' ')
            return NULL;
        if (*at == '\\' && (!*++at || !strchr("\"\\/bfnrtu", *at) ||
                            (*at == 'u' && strspn(at + 1, "0123456789abcdefABCDEF") < 4)))
            return NULL;
    }
    return at + 1;
}

static const char *after_value(const char *at, int depth);

static const char *after_container(const char *at, int depth) {
    const char end = *at == '{' ? '}' : ']';
    at = after_space(at + 1);
    if (*at == end)
        return at + 1;
    for (;; at = after_space(at + 1)) {
        if (end == '}') {
            if (*at != '"' || !(at = after_string(at)) || *(at = after_space(at)) != ':')
                return NULL;
            at = after_space(at + 1);
        }
        if (!(at = after_value(at, depth + 1)))
            return NULL;
        if (*(at = after_space(at)) != ',')
            return *at == end ? at + 1 : NULL;
    }
}

static const char *after_value(const char *at, int depth) {
    static const char *const words[] = {"true", "false", "null"};
    if (*at == '{' || *at == '[')
        return depth < DEEPEST ? after_container(at, depth) : NULL;
    for (size_t i = 0; i < COUNT(words); i++)
        if (!strncmp(at, words[i], strlen(words[i])))
            return at + strlen(words[i]);
    return *at == '"' ? after_string(at) : after_number(at);
}

json edgecnn_json_document(const char *text, size_t size) {
    const char *start = after_space(strncmp(text, "\xef\xbb\xbf", 3) ? text : text + 3);
    const char *end = after_value(start, 0);
    return end && after_space(end) == text + size ? start : NULL;
}

json edgecnn_json_first(json container) {
    if (!container || (*container != '{' && *container != '['))
        return NULL;
    const char *at = after_space(container + 1);
    return *at == '}' || *at == ']' ? NULL : at;
}

json edgecnn_json_next(json item) {
    const char *at = item ? after_space(after_value(item, 0)) : "";
    return *at == ',' || *at == ':' ? after_space(at + 1) : NULL;
}

size_t edgecnn_json_count(json container) {
    size_t count = 0;
    for (json item = edgecnn_json_first(container); item; item = edgecnn_json_next(item))
        count++;
    return count;
}

size_t edgecnn_json_size(json value) { return (size_t)(after_value(value, 0) - value); }

json edgecnn_json_get(json object, const char *key) {
    json found = NULL;
    for (json at = object && *object == '{' ? edgecnn_json_first(object) : NULL; at;) {
        const json value = edgecnn_json_next(at);
        if (edgecnn_json_is(at, key))
            found = *value == 'n' ? NULL : value;
        at = edgecnn_json_next(value);
    }
    return found;
}

bool edgecnn_json_is(json value, const char *text) {
    const size_t length = strlen(text);
    return value && *value == '"' && !strncmp(value + 1, text, length) && value[length + 1] == '"';
}

bool edgecnn_json_number(json value, double *number) {
    /* The program's own locale may have a decimal comma. */
    const locale_t plain = value && after_number(value) ? newlocale(LC_ALL_MASK, "C", 0) : 0;
    if (!plain)
        return false;
    const locale_t own = uselocale(plain);
    *number = strtod(value, NULL);
    freelocale(uselocale(own));
    return isfinite(*number);
}

static unsigned long hexadecimal(const char *at) {
    const char digits[5] = {at[0], at[1], at[2], at[3], 0};
    return strtoul(digits, NULL, 16);
}

/* Moves *at from the `u` of an escape to its last digit, or to that of the pair that it starts. */
static size_t as_utf8(const char **at, char bytes[4]) {
    unsigned long code = hexadecimal(*at + 1);
    *at += 4;
    if (code >> 10 == 0x36 && !strncmp(*at + 1, "\\u", 2) && hexadecimal(*at + 3) >> 10 == 0x37) {
        code = 0x10000 + ((code & 0x3ff) << 10) + (hexadecimal(*at + 3) & 0x3ff);
        *at += 6;
    }
    const size_t count = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = count - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(count == 1 ? code : 0xff00u >> count | code);
    return count;
}

size_t edgecnn_json_string(json value, char *text) {
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    size_t size = 0;
    for (const char *at = value + 1; *at != '"'; at++) {
        char bytes[4] = {*at};
        size_t count = 1;
        if (*at == '\\') {
            if (*++at == 'u')
                count = as_utf8(&at, bytes);
            else
                bytes[0] = meanings[strchr(escapes, *at) - escapes];
        }
        if (text)
            memcpy(text + size, bytes, count);
        size += count;
    }
    if (text)
        text[size] = 0;
    return size + 1;
}
