// Prints the status of a GET, or the code of its failure.
import http from 'node:http';
import https from 'node:https';
import { json } from 'node:stream/consumers';

const { url, tls } = (await json(process.stdin)) as { url: string; tls?: object };
(tls ? https : http)
  .get(url, { ...tls, agent: false }, (response) => console.log(response.resume().statusCode))
  .on('error', (error: NodeJS.ErrnoException) => console.log(error.code));
