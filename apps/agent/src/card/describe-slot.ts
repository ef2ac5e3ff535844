import * as graphene from 'graphene-pk11';
import type { CardKind } from './card.ts';
import { isSmartCardHsm, PICO_SERIAL, type TokenInfo, type Tries } from './token-info.ts';

const { MechanismEnum, TokenFlag } = graphene;

function kindOf(token: graphene.Token, slot: graphene.Slot): CardKind {
  const names = `${token.manufacturerID} ${token.model} ${token.label} ${slot.slotDescription}`;
  if (token.serialNumber === PICO_SERIAL) return 'pico';
  if (token.manufacturerID.includes('SoftHSM')) return 'softhsm';
  if (token.model.includes('YubiHSM')) return 'yubihsm';
  if (token.serialNumber === '' && /pico/i.test(names)) return 'pico';
  return /CardContact|SmartCard-HSM|Nitrokey HSM/i.test(names) ? 'smartcard-hsm' : 'generic';
}

function tries(flags: number, low: number, final: number, locked: number): Tries {
  if (flags & locked) return 'NONE';
  if (flags & final) return 'FINAL';
  return flags & low ? 'LOW' : 'FULL';
}

export function describeSlot(slot: graphene.Slot): TokenInfo {
  const token = slot.getToken();
  const { flags, firmwareVersion } = token;
  const totalBytes = Number(token.totalPrivateMemory);
  const mechanisms = slot.lib.C_GetMechanismList(slot.handle);
  const kind = kindOf(token, slot);
  const blank = !(flags & TokenFlag.USER_PIN_INITIALIZED);
  // For a blank card OpenSC gives defaults of its own, 4 to 8.
  const [minPinLength, maxPinLength] =
    blank && isSmartCardHsm(kind) ? [6, 15] : [Number(token.minPinLen), Number(token.maxPinLen)];
  return {
    slotId: slot.handle.readUInt32LE(),
    slotDescription: slot.slotDescription,
    serial: token.serialNumber,
    label: token.label,
    manufacturer: token.manufacturerID,
    model: token.model,
    firmwareVersion: `${firmwareVersion.major}.${firmwareVersion.minor}`,
    minPinLength,
    maxPinLength,
    pinTries: tries(
      flags,
      TokenFlag.USER_PIN_COUNT_LOW,
      TokenFlag.USER_PIN_FINAL_TRY,
      TokenFlag.USER_PIN_LOCKED,
    ),
    soPinTries: tries(flags, TokenFlag.SO_PIN_COUNT_LOW, TokenFlag.SO_PIN_FINAL_TRY, TokenFlag.SO_PIN_LOCKED),
    blank,
    profile: {
      kind,
      caches: slot.module.manufacturerID.includes('OpenSC'),
      ecdh: [MechanismEnum.EC_KEY_PAIR_GEN, MechanismEnum.ECDH1_DERIVE].every((each) =>
        mechanisms.includes(each),
      ),
      // "Not reported" is 0 or all ones.
      totalBytes: totalBytes > 0 && totalBytes < 0xffff_ffff ? totalBytes : undefined,
    },
  };
}
