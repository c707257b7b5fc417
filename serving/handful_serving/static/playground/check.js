// A row's `check`: which picture it is about, and what it said. handful/inputs/layouts/row_check.py reads it.

const PICTURE_BYTES = 8;
const DIGEST_PREFIX = "file"; // as in Source.digest
const CRC_POLYNOMIAL = 0xedb88320;
const BASE32 = "abcdefghijklmnopqrstuvwxyz234567";

export async function checkOf({ label, source }, file) {
  const said = new TextEncoder().encode(JSON.stringify(label));
  const data = [...(await pictureKey(file)), Number(source === "model"), ...said];
  const crc = crc32(data);
  return `h${base32([...data, crc >>> 24, (crc >>> 16) & 0xff])}`;
}

/** Zeros stand for an unknown picture. A browser hashes only on localhost and over HTTPS. */
async function pictureKey(file) {
  if (!isSecureContext) return new Uint8Array(PICTURE_BYTES);
  const digest = await crypto.subtle.digest("SHA-256", await new Blob([DIGEST_PREFIX, file]).arrayBuffer());
  return new Uint8Array(digest, 0, PICTURE_BYTES);
}

function crc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ CRC_POLYNOMIAL : crc >>> 1;
  }
  return ~crc;
}

function base32(bytes) {
  const bits = bytes.map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return bits.replace(/.{1,5}/g, (five) => BASE32[parseInt(five.padEnd(5, "0"), 2)]);
}
