#include <digits.h>
#include <openssl/sha.h>
#include <stdio.h>

int main(void)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)"abc", 3, digest);
    printf("analyzer 1.0 (commit %s) %d\n", COMMIT, digest[0]);
    return 0;
}
