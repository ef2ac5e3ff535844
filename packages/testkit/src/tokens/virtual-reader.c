// A pcscd driver for readers whose card is a file. The card is a SmartCard-HSM that OpenSC takes for blank:
// all its files are empty. The file's two bytes are its answer when asked for its PIN tries.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MAX_READERS 16
#define READER(lun) ((lun) >> 16)

// From pcsc-lite's driver interface, so that its headers are not needed.
enum { SUCCESS = 0, ERROR_TAG = 600, NOT_SUPPORTED = 614, CARD_PRESENT = 615, CARD_ABSENT = 616 };
enum { TAG_ATR = 0x0303, TAG_SIMULTANEOUS_ACCESS = 0x0FAF };
typedef unsigned long word;
typedef struct { word protocol, length; } header;

enum { VERIFY = 0x20, SELECT = 0xA4, READ = 0xB1, BY_NAME = 4 };
static const char ATR[] = "\x3b\xfe\x18\x00\x00\x81\x31\xfe\x45\x80\x31\x81\x54\x48\x53\x4d\x31\x73\x80\x21\x40\x81\x07\xfa";
static const char APPLET[] = "\xe8\x2b\x06\x01\x04\x01\x81\xc3\x1f\x02\x01";
static char cards[MAX_READERS][4096];

#define ANSWER(bytes) (memcpy(out, bytes, *length = sizeof bytes - 1), SUCCESS)

long IFDHCreateChannelByName(word lun, char *path) {
  snprintf(cards[READER(lun)], sizeof *cards, "%s", path);
  return SUCCESS;
}

long IFDHCreateChannel(word lun, word channel) { return NOT_SUPPORTED; }
long IFDHCloseChannel(word lun) { return SUCCESS; }
long IFDHSetCapabilities(word lun, word tag, word length, uint8_t *value) { return NOT_SUPPORTED; }
long IFDHSetProtocolParameters(word lun, word protocol, uint8_t flags, uint8_t a, uint8_t b, uint8_t c) { return SUCCESS; }
long IFDHPowerICC(word lun, word action, uint8_t *out, word *length) { return ANSWER(ATR); }

long IFDHControl(word lun, word code, uint8_t *in, word in_length, uint8_t *out, word room, word *length) {
  return ANSWER("");
}

long IFDHGetCapabilities(word lun, word tag, word *length, uint8_t *out) {
  if (tag == TAG_ATR) return ANSWER(ATR);
  return tag == TAG_SIMULTANEOUS_ACCESS ? ANSWER("\x10") : ERROR_TAG;
}

long IFDHICCPresence(word lun) {
  FILE *card = fopen(cards[READER(lun)], "r");
  if (!card) return CARD_ABSENT;
  fclose(card);
  return CARD_PRESENT;
}

// Adds each command's instruction byte to the card's file.
long IFDHTransmitToICC(word lun, header sent, uint8_t *command, word command_length, uint8_t *out, word *length, header *received) {
  FILE *card = fopen(cards[READER(lun)], "r+");
  if (!card) return CARD_ABSENT;
  *length = fread(out, 1, 2, card);
  fseek(card, 0, SEEK_END);
  fputc(command[1], card);
  fclose(card);
  if (command[1] == VERIFY) return SUCCESS;
  if (command[1] == READ) return ANSWER("\x90\x00");
  if (command[1] == SELECT && command[2] != BY_NAME) return ANSWER("\x62\x07\x81\x02\x00\x00\x82\x01\x01\x90\x00");
  int selectsApplet = command[1] == SELECT && command[2] == BY_NAME && command_length >= 4 + sizeof APPLET &&
                      memcmp(command + 5, APPLET, sizeof APPLET - 1) == 0;
  return selectsApplet ? ANSWER("\x62\x0a\x82\x01\x78\x85\x05\x00\x00\xff\x06\x06\x90\x00") : ANSWER("\x6a\x82");
}
