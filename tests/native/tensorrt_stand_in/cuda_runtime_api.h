typedef struct Stream *cudaStream_t; /* a stand-in, like all in this folder */
