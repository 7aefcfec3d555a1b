import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { RecordKind } from './schema.js';

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** `location` is the value's key, used as associated data: a value copied to another key fails to decrypt. */
export interface Codec {
  encode(value: unknown, location: string): Buffer;
  decode<Value>(stored: Buffer, location: string): Value;
}

const plainCodec: Codec = {
  encode: (value) => Buffer.from(JSON.stringify(value)),
  decode: (stored) => JSON.parse(stored.toString()),
};

/** AES-256-GCM, laid out as nonce, tag, ciphertext. */
export class EncryptingCodec implements Codec {
  constructor(private readonly key: Buffer) {}

  encrypt(content: Buffer, location: string): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.key, nonce).setAAD(Buffer.from(location));
    const body = [cipher.update(content), cipher.final()];
    return Buffer.concat([nonce, cipher.getAuthTag(), ...body]);
  }

  decrypt(encrypted: Buffer, location: string): Buffer {
    const bodyOffset = NONCE_BYTES + TAG_BYTES;
    const decipher = createDecipheriv('aes-256-gcm', this.key, encrypted.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAAD(Buffer.from(location)).setAuthTag(encrypted.subarray(NONCE_BYTES, bodyOffset));
    return Buffer.concat([decipher.update(encrypted.subarray(bodyOffset)), decipher.final()]);
  }

  encode(value: unknown, location: string): Buffer {
    return this.encrypt(plainCodec.encode(value, location), location);
  }

  decode<Value>(stored: Buffer, location: string): Value {
    return plainCodec.decode(this.decrypt(stored, location), location);
  }
}

export function selectCodec(kind: RecordKind, encryptingCodec: EncryptingCodec): Codec {
  return kind.encryption === 'encrypted' ? encryptingCodec : plainCodec;
}
