// Makes an empty Read call, and says whether the agent let it in.
import { connect } from 'node:http2';
import { json } from 'node:stream/consumers';

const PERMISSION_DENIED = '7';
const UNAUTHENTICATED = '16';

const { url, tls } = (await json(process.stdin)) as { url: string; tls: object };
const finish = (answered: boolean) => {
  console.log(answered ? 'answered' : 'refused');
  process.exit();
};
const judge = ({ 'grpc-status': status }: Record<string, unknown>) => {
  if (status !== undefined) finish(status !== PERMISSION_DENIED && status !== UNAUTHENTICATED);
};
connect(url, tls)
  .on('error', () => finish(false))
  .request({
    ':method': 'POST',
    ':path': '/hsm.agent.v1.AgentService/Read',
    'content-type': 'application/grpc',
    te: 'trailers',
  })
  .on('response', judge)
  .on('trailers', judge)
  .on('error', () => finish(false))
  .on('close', () => finish(false))
  .resume()
  .end(Buffer.alloc(5));
