/* The pass over all of a detector's scores. Four rows at a time keep it bound by memory. */

static void column_max_float(const float *matrix, size_t rows, size_t columns, float *best) {
    for (size_t r = 0; r < rows; r += 4) {
        const float *row[4];
        size_t c = 0;
        for (size_t k = 0; k < 4; k++)
            row[k] = matrix + MIN(r + k, rows - 1) * columns;
        for (; c + LANES <= columns; c += LANES) {
            vf most = f_load(best + c);
            UNROLLED
            for (int k = 0; k < 4; k++)
                most = f_max(f_load(row[k] + c), most);
            f_store(best + c, most);
        }
        for (; c < columns; c++)
            for (int k = 0; k < 4; k++)
                best[c] = MAX(row[k][c], best[c]);
    }
}

static void column_max_int8(const int8_t *matrix, size_t rows, size_t columns, int8_t *best) {
    for (size_t r = 0; r < rows; r += 4) {
        const int8_t *row[4];
        size_t c = 0;
        for (size_t k = 0; k < 4; k++)
            row[k] = matrix + MIN(r + k, rows - 1) * columns;
        for (; c + sizeof(vb) <= columns; c += sizeof(vb)) {
            vb most = b_load(best + c);
            UNROLLED
            for (int k = 0; k < 4; k++)
                most = b_max(b_load(row[k] + c), most);
            b_store(best + c, most);
        }
        for (; c < columns; c++)
            for (int k = 0; k < 4; k++)
                best[c] = MAX(row[k][c], best[c]);
    }
}
